import { Module } from '@nestjs/common';
import { WorkshopService } from './workshop.service.js';

@Module({ providers: [WorkshopService] })
export class WorkshopModule {}
